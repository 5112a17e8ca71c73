"""``gputex list``: the features, their options and their columns."""

import click


@click.command()
@click.argument("feature", required=False)
def command(feature: str | None) -> None:
    """Show every feature and filter, or the options and columns of one.

    \b
    Examples:
      gputex list
      gputex list glcm:levels=32:full=true
      gputex list gabor
    """
    from gputex.descriptors import listing

    click.echo(listing.details(feature) if feature else listing.overview())
