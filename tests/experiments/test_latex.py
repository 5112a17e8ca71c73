import re

import pytest

from gputex.experiments.latex import escaped, table_text
from gputex.experiments.measurements import Table


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("brown_bread & 50% #1 $x$", r"brown\_bread \& 50\% \#1 \$x\$"),
        (r"\emph{a}", r"\textbackslash{}emph\{a\}"),
        ("a^b~c<d", r"a\textasciicircum{}b\textasciitilde{}c\textless{}d"),
        ("[1]*", "{[}1]{*}"),
        ("a--b\n\nc", "a-{}-b c"),
        ("cafe\u0301 64×64", r"café 64$\times$64"),
        ("木", r"\ifdefined\Umathchar 木\else U+6728\fi{}"),
        ("a\x07", "aU+0007"),
    ],
)
def test_users_text_stays_text(text, latex):
    assert escaped(text) == latex


def test_a_table_shows_spreads_printed_values_and_gaps():
    table = Table("t", "Rates (%)", "How.", ("method", "SNR"), paper={("A", "5"): 97.77})
    for value in (80.0, 82.0, 84.0):
        table.add([value, 1.5], "A", [5, 15])
    table.add([3.0], ["my_own"], [15])
    text = table_text(table, "tab:t")
    body = text.split("\\midrule\n")[1].split("\\bottomrule")[0].splitlines()
    assert body == [
        r"A & $82.0 \pm 2.0$ & $1.5 \pm 0.0$ \\",
        r" & (97.77) &  \\",
        r"my\_own & -- & $3.0$ \\",
    ]
    assert r"Rates (\%). How." in text and r"\label{tab:t}" in text


def test_a_long_table_goes_on_over_pages_and_names_its_group_again():
    table = Table("t", "Rates", "How.", ("scans", "texture", "x"))
    table.add(range(70), ["album"], range(70), "a")
    text = table_text(table, "tab:t")
    assert (text.count(r"\begin{table}"), text.count("album"), text.count(r"\label")) == (3, 3, 1)
    assert re.findall(r"\$(\d+)\$", text) == [str(number) for number in range(70)]
