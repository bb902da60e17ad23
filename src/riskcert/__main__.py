"""`python -m riskcert` is the `riskcert` command."""

from riskcert.cli.main import run

if __name__ == "__main__":
    run()
