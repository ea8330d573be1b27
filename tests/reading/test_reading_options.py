import click
from click.testing import CliRunner

from equirec import load
from equirec.cli.options import reading_options
from tests.reading.support import file, triples


@click.command()
@reading_options
def command(reading):
    content = file("who~what~how\n1~a~0\n1~b~-2\n1~c~x\n")
    click.echo(triples(load(content, **reading)))


def test_the_options_reach_load():
    options = (
        "--delimiter ~ --user-column who --item-column 2 --rating-column how --scale -5:5 "
        "--missing rating=0 --missing how=x --layout long --encoding utf-8"
    )
    assert CliRunner().invoke(command, options.split()).output == "[('1', 'b', -2.0)]\n"


def test_a_missing_code_needs_a_column():
    result = CliRunner().invoke(command, ["--missing", "0"])
    assert result.exit_code == 2
    assert "COLUMN=VALUE" in result.output
