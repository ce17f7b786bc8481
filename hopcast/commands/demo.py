import click


@click.command("demo")
def command() -> None:
    """Capture a small program, then predict MITgcm on three networks."""
    from hopcast.demo import run_demo

    run_demo()
