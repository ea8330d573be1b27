"""`equirec compile`"""

import click

from equirec.cli.output import notice


@click.command("compile", short_help="Compile the inner loops now, as when building an image.")
def compile() -> None:
    """Compile the inner loops that the usual jobs need, on every core, so that no job has to.

    They are kept beside the package, or in NUMBA_CACHE_DIR, for this kind of processor.
    """
    from equirec.compute.ahead import compile_all
    from equirec.compute.compiled import can_keep_kernels

    if not can_keep_kernels():
        raise click.ClickException("No folder can keep them. Name one in NUMBA_CACHE_DIR.")
    notice("Compiling.")
    if not compile_all():
        raise click.ClickException("Compiling failed, for the reason above.")
