#include "convert/native/requests.hpp"

#include <algorithm>
#include <utility>

namespace hopcast {
namespace {

// Entries are kept when they empty, since handles recur; this bounds how many.
constexpr std::size_t kIdleNamesKept = 4096;

// The first row of a call that becomes several has its times.
void spend_times(Call& call) { call[Field::gap] = call[Field::duration] = 0; }

bool is_unresolved(const Call& call) {
  return call[Field::source] == kAny || call[Field::receive_tag] == kAny;
}

void receive_nothing(Call& call) {
  call[Field::source] = -1;
  call[Field::receive_tag] = 0;
  call[Field::communicator] = std::max<std::int64_t>(call[Field::communicator], 0);
}

}  // namespace

std::size_t Requests::append(const Call& call) {
  return log_.append(call, std::ssize(free_slots_) == slots_made_);
}

void Requests::add(Call call) {
  if (is_unresolved(call)) guess_(call);
  // A message sent in between may answer the one that just came, so their order must stand.
  const bool moves_nothing = call.action <= Action::send_receive && call[Field::destination] < 0 &&
                             call[Field::source] < 0;
  if (!moves_nothing) end_run();
  append(call);
}

void Requests::begin(Call call, const RequestName& name, std::int64_t peer_base) {
  end_run();
  const bool takes_slot = call.action != Action::io;
  if (takes_slot) call[Field::request] = free_slots_.empty() ? slots_made_ : free_slots_.top();
  const std::size_t position = append(call);
  if (takes_slot && free_slots_.empty()) {
    ++slots_made_;
  } else if (takes_slot) {
    free_slots_.pop();
  }
  if (open_.size() > 2 * names_in_use_ + kIdleNamesKept) {
    std::erase_if(open_, [](const auto& entry) { return entry.second.empty(); });
  }
  ++names_in_use_;
  open_[name.handle].push_back(
      {name.address, position, call[Field::request], peer_base, call[Field::source] != -1});
}

void Requests::define(const Call& call, std::uint64_t handle, std::int64_t peer_base) {
  persistent_[handle] = {call, peer_base};
}

void Requests::start(Call call, std::span<const std::uint64_t> handles) {
  bool started = false;
  for (const std::uint64_t handle : handles) {
    const auto found = persistent_.find(handle);
    if (found == persistent_.end()) continue;
    Call instance = found->second.call;
    instance.site = call.site;
    instance[Field::gap] = call[Field::gap];
    instance[Field::duration] = call[Field::duration];
    begin(instance, {handle, 0}, found->second.peer_base);
    spend_times(call);
    started = true;
  }
  if (!started) add(call);
}

// Among requests with one handle: the oldest stored in that variable, or else the oldest of all.
std::optional<Requests::Open> Requests::take(const RequestName& name) {
  const auto found = open_.find(name.handle);
  if (found == open_.end() || found->second.empty()) return std::nullopt;
  std::vector<Open>& candidates = found->second;
  auto chosen = std::ranges::find(candidates, name.address, &Open::address);
  if (chosen == candidates.end()) chosen = candidates.begin();
  const Open request = *chosen;
  candidates.erase(chosen);
  --names_in_use_;
  return request;
}

void Requests::free_slot(std::int64_t slot) {
  if (slot >= 0) free_slots_.push(slot);
}

std::optional<Requests::Open> Requests::resolve(const Completion& completion) {
  const std::optional<Open> request = take(completion.name);
  if (!request) return request;
  free_slot(request->slot);
  if (completion.cancelled) {
    log_.revise(request->position, [](Call& call) {
      receive_nothing(call);
      call[Field::destination] = -1;
    });
  } else if (completion.described) {
    log_.revise(request->position, [&](Call& call) {
      // An exchange has described its send already.
      const Call started = std::exchange(call, *completion.described);
      call.site = started.site;
      if (!is_collective(call.action) || is_collective(started.action))
        call.action = started.action;
      for (const Field field : {Field::request, Field::destination, Field::tag})
        call[field] = started[field];
      if (started[Field::destination] >= 0) call[Field::bytes] = started[Field::bytes];
      if (is_unresolved(call)) guess_(call);
    });
  } else if (request->receives) {
    log_.revise(request->position, [&](Call& call) {
      if (call.action == Action::probe) return;
      // MPICH leaves the status of MPI_Isendrecv empty, so what was asked for stands.
      if (call[Field::source] == kAny) {
        call[Field::source] = completion.source + (completion.source < 0 ? 0 : request->peer_base);
      }
      if (call[Field::receive_tag] == kAny) call[Field::receive_tag] = completion.tag;
      call[Field::receive_bytes] = completion.bytes;
      if (is_unresolved(call)) guess_(call);
    });
  }
  return request;
}

void Requests::complete_all(Call call, std::span<const Completion> completions) {
  end_run();
  const bool quiet = std::ssize(free_slots_) == slots_made_;
  bool reads_or_writes = false;
  slots_.clear();
  for (const Completion& completion : completions) {
    if (const auto request = resolve(completion); request && request->slot >= 0) {
      slots_.push_back(request->slot);
    } else if (request) {
      reads_or_writes = true;
    }
  }
  call.action = reads_or_writes && slots_.empty() ? Action::io : Action::wait;
  call[Field::requests] = log_.list(slots_);
  log_.append(call, quiet);
}

void Requests::complete_any(Call call, std::span<const Completion> completions,
                            std::uint64_t among) {
  if (std::exchange(run_array_, among) != among) end_run();
  bool completed = false;
  for (const Completion& completion : completions) {
    const auto request = resolve(completion);
    if (!request || request->slot < 0) continue;
    call[Field::request] = request->slot;
    run_slots_.push_back(request->slot);
    run_positions_.push_back(log_.append(call, false));
    spend_times(call);
    completed = true;
  }
  if (!completed) {
    call.action = Action::local;
    add(call);
  }
}

void Requests::end_run() {
  if (run_positions_.empty()) return;
  std::ranges::sort(run_slots_);
  const std::int64_t set = log_.list(run_slots_);
  for (const std::size_t position : run_positions_) {
    log_.revise(position, [set](Call& call) { call[Field::requests] = set; });
  }
  run_positions_.clear();
  run_slots_.clear();
}

// Nobody saw what such a receive got, so a wildcard is taken to have got nothing.
void Requests::give_up_on(const Open& request) {
  free_slot(request.slot);
  log_.revise(request.position, [](Call& call) {
    if (is_unresolved(call)) receive_nothing(call);
    if (call[Field::communicator] == kAny) {
      call.action = Action::local;
      call[Field::communicator] = 0;
    }
  });
}

void Requests::release(Call call, const RequestName& name) {
  persistent_.erase(name.handle);
  slots_.clear();
  if (const auto request = take(name)) {
    if (request->slot >= 0) slots_.push_back(request->slot);
    give_up_on(*request);
  }
  call[Field::requests] = log_.list(slots_);
  add(call);
}

void Requests::rename(const RequestName& from, const RequestName& to) {
  if (auto request = take(from)) {
    request->address = to.address;
    open_[to.handle].push_back(*request);
    ++names_in_use_;
  }
}

void Requests::finish() {
  end_run();
  slots_.clear();
  for (const auto& [handle, requests] : open_) {
    for (const Open& request : requests) {
      if (request.slot >= 0) slots_.push_back(request.slot);
      give_up_on(request);
    }
  }
  open_.clear();
  names_in_use_ = 0;
}

void Requests::abandon_all(Call call) {
  finish();
  if (slots_.empty()) return;
  std::ranges::sort(slots_);
  call.action = Action::release;
  call[Field::requests] = log_.list(slots_);
  spend_times(call);
  append(call);
}

}  // namespace hopcast
