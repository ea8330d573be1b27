"""`equirec demo`"""

import shlex
from pathlib import Path

import click

from equirec.cli.options import json_option
from equirec.cli.output import notice, progress_bar, save_with_lists, show_result
from equirec.errors import InputError
from equirec.progress import silent

LISTS = "fair-lists"


@click.command(short_help="Run the whole job on built-in synthetic data.")
@click.option(
    "--out", type=Path, metavar="DIR", default="equirec-demo", help="Where to write the result."
)
@json_option
def demo(out: Path, as_json: bool) -> None:
    """Run both jobs on synthetic music data with a real gap between genders: repair a model of
    ratings, and re-rank lists of plays, with artists as providers. It needs no download, and
    leaves its input files beside the results as examples to copy. --json prints the first report.
    """
    from equirec.storage.folder import require_writable

    require_writable(out)
    require_writable(out / LISTS)
    with progress_bar() as progress:
        progress("Making synthetic data", 0.0)
        from equirec.api.fair import FairRecommender
        from equirec.api.rerank import rerank
        from equirec.cli.examples import example_files
        from equirec.data.sample import sample

        data, examples = sample(), example_files()
        for name, content in examples.items():
            if (out / name).is_file() and (out / name).read_bytes() != content:
                raise InputError(f"{out / name} would be overwritten. Choose another --out.")
        model = FairRecommender(group="gender").fit(data, progress=progress)
        save_with_lists(model, out, progress, also=examples)
        progress("Re-ranking the lists of plays", 0.97)
        lists = rerank(
            out / "top-60.csv",
            history=out / "history.csv",
            feedback=out / "clicks.csv",
            users=out / "users.csv",
            items=out / "artists.csv",
            group="gender",
            providers="artist",
            title="synthetic plays",
        )
        save_with_lists(lists, out / LISTS, silent)
    show_result(model.report, out, as_json)
    if not as_json:
        click.echo("\n")
        show_result(lists.report, out / LISTS, as_json)

    def path(name: str = "") -> str:
        return shlex.quote((out / name).as_posix())

    notice(
        f"\nNext, try:\n  equirec recommend {path()} --user {data.user_ids[0]}\n"
        f"  equirec run {path('ratings.csv')} --users {path('users.csv')} "
        f"--items {path('items.csv')} --group region --out result\n"
        f"  equirec run {path('history.csv')} --items {path('songs.csv')} --providers artist "
        "--out plays\n"
        "  equirec recommend plays --session s1 --session s7 --cap artist=1 --explain\n"
        "  equirec similar plays --item s1\n"
        f"  equirec audit-lists {path('lists.csv')} --feedback {path('clicks.csv')} "
        f"--users {path('users.csv')} --group gender plan"
    )
