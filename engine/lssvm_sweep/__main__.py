"""`python -m lssvm_sweep` is `lssvm-sweep`."""

from lssvm_sweep.cli import main

if __name__ == "__main__":
    main()
