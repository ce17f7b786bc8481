"""Where the hopcast command starts."""

import atexit
import gc

lazy from hopcast import commands


def main() -> None:
    # Collecting garbage, while loading and at exit, costs more than a small replay does.
    gc.disable()
    atexit.register(gc.freeze)
    commands.main()


if __name__ == "__main__":
    main()
