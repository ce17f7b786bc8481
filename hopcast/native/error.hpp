#pragma once

#include <sstream>
#include <stdexcept>

namespace hopcast {

// A fault in what the user gave us. Python sees it as HopcastError.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename... Parts>
std::string concatenate(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) {
  throw InputError(concatenate(parts...));
}

}  // namespace hopcast
