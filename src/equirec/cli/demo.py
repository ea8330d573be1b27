"""`equirec demo`"""

import shlex
from pathlib import Path

import click

from equirec.cli.output import json_option, notice, progress_bar
from equirec.cli.repairing import show_result
from equirec.cli.run import fit_and_save
from equirec.errors import InputError


@click.command(short_help="Run the whole job on built-in synthetic data.")
@click.option(
    "--out", type=Path, metavar="DIR", default="equirec-demo", help="Where to write the result."
)
@json_option
def demo(out: Path, as_json: bool) -> None:
    """Run the whole job on a synthetic music data set with a real gap between genders. It needs
    no download, and leaves its input files beside the result as examples to copy.
    """
    from equirec.storage.folder import require_writable

    require_writable(out)
    with progress_bar() as progress:
        progress("Making synthetic data", 0.0)
        from equirec.data.sample import sample
        from equirec.model.examples import example_files
        from equirec.model.fair import FairRecommender

        data, examples = sample(), example_files()
        for name, content in examples.items():
            if (out / name).is_file() and (out / name).read_bytes() != content:
                raise InputError(f"{out / name} would be overwritten. Choose another --out.")
        model = FairRecommender(group="gender")
        fit_and_save(model, data, out, progress, also=examples)
    show_result(model.report, out, as_json)

    def path(name: str = "") -> str:
        return shlex.quote(str(out / name))

    notice(
        f"\nNext, try:\n  equirec recommend {path()} --user {data.user_ids[0]}\n"
        f"  equirec run {path('ratings.csv')} --users {path('users.csv')} "
        f"--items {path('items.csv')} --group region --out result"
    )
