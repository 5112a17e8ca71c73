"""Real Weka, run through ARFF files."""

import re
import shutil
import subprocess
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from gputex.files.write.table_writer import write_table

CLASSES = {
    "NaiveBayes": "weka.classifiers.bayes.NaiveBayes",
    "MultilayerPerceptron": "weka.classifiers.functions.MultilayerPerceptron",
    "IBk": "weka.classifiers.lazy.IBk",
    "J48": "weka.classifiers.trees.J48",
}
_INSTALL = "Debian's weka package brings Java and /usr/share/java/weka.jar"
# A row of predictions ends with the probabilities, the chosen one starred: 0.1,*0.9,0
_DISTRIBUTION = re.compile(r"^\s*\d+\s.*\s(\S*\*\S+)\s*$", re.MULTILINE)


class Weka:
    """The Weka in a jar file. Raises at once if Java or the jar is missing or does not run."""

    def __init__(self, jar: str | PathLike[str]) -> None:
        self.jar = Path(jar)
        if not self.jar.is_file():
            raise FileNotFoundError(f"there is no Weka jar at {self.jar}; {_INSTALL}.")
        if shutil.which("java") is None:
            raise FileNotFoundError(f"Weka needs java on the PATH; {_INSTALL}.")
        self.version = self.run("weka.core.Version").split()[0]

    def run(self, *arguments: str | Path) -> str:
        """What a Weka class prints, given its name and options."""
        # Some locales would print decimal commas.
        java = ["java", "-Duser.language=en", "-Dfile.encoding=UTF-8", "-cp", str(self.jar)]
        done = subprocess.run(
            [*java, *arguments], capture_output=True, encoding="utf-8", errors="replace"
        )
        # Weka reports its own errors with a status of 0.
        if done.returncode or not done.stdout.strip():
            reason = (done.stderr.strip() or "it printed nothing").splitlines()[0]
            raise ValueError(f"{self.jar} could not run {arguments[0]}: {reason}")
        return done.stdout

    def probabilities(
        self, name: str, train: np.ndarray, labels: np.ndarray, test: np.ndarray, seed: int = 0
    ) -> np.ndarray:
        """Fit one of `CLASSES` and give the test rows' ``(rows, classes)`` probabilities.

        Classes are in sorted order. Weka prints three decimals.
        """
        if name not in CLASSES:
            raise ValueError(f"classifier must be one of {', '.join(CLASSES)}, not {name!r}.")
        _, firsts, numbers = np.unique(labels, return_index=True, return_inverse=True)
        # Both files must declare the same classes, so a training row of each follows the test rows.
        asked = np.vstack([test, train[firsts]])
        options = ["-S", str(seed % 2**31)] if name == "MultilayerPerceptron" else []
        with TemporaryDirectory(prefix="gputex-") as folder:
            files = Path(folder, "train.arff"), Path(folder, "test.arff")
            write_rows(files[0], train, numbers)
            write_rows(files[1], asked, np.arange(len(asked)) % len(firsts))
            printed = self.run(
                CLASSES[name], *options, "-t", files[0], "-T", files[1], "-p", "0", "-distribution"
            )
        rows = _DISTRIBUTION.findall(printed)
        if len(rows) != len(asked):
            raise ValueError(f"{self.jar} printed {len(rows)} predictions for {len(asked)} rows.")
        texts = np.array([row.split(",") for row in rows[: len(test)]])
        values = np.strings.lstrip(texts, "*").astype(float)
        # Rounding can tie two classes, so keep Weka's choice a hair ahead.
        return np.where(np.strings.startswith(texts, "*"), values, np.nextafter(values, 0))


def write_rows(path: Path, rows: np.ndarray, classes: np.ndarray) -> None:
    """An ARFF file of ``(rows, features)`` values and their class numbers, kept in order."""
    columns = {f"x{index}": column for index, column in enumerate(rows.T)}
    digits = len(str(classes.max()))
    write_table(pa.table(columns | {"label": [f"c{n:0{digits}}" for n in classes]}), path, "weka")
