import typer

from gpu_worker.serving.cli import serve

if __name__ == "__main__":
    # A traceback with local variables would print the keys.
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(serve)
    app()
