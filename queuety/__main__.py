"""`python -m queuety`."""

from queuety.cli import main

if __name__ == "__main__":  # a spawned worker process imports this module too
    main(prog_name="queuety")
