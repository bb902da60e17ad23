"""What a column seems to be: an identifier of rows, a subject's number, a sampling weight, or a time of collection.

Each judgement reads the column's name, a sample of its values and its number of distinct values. None reads a target
or a result. docs/getting-started/sampling.md lists the rules.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riskcert.data.columns import column_names, plain_column
from riskcert.data.copies import as_numbers, column_hashes, count_distinct, parts_of, spread_out
from riskcert.data.layout import Layout
from riskcert.data.rows import count_rows, is_pandas, is_polars, take
from riskcert.data.spill import SpilledRows, count_hashes

FEWEST_ROWS = 20  # in a shorter table, any column may look like anything
_SAMPLE_ROWS = 2_000
_WIDEST_ARRAY = 200  # a wider one holds pixels or embeddings
_MANY_VALUES = 20


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SUBJECTS = _set(
    "subject subj patient participant person individual user customer client account student pupil household family "
    "speaker writer author session device animal mouse rat donor volunteer respondent employee member visitor "
    "case video recording "
    "question passage prompt document conversation dialogue problem"
)
_TEXTS = _set("question passage prompt document conversation dialogue problem subject")  # text that a model may read
_SUBJECT_CODES = _set("pid uid mrn ptid usubjid subjid eid")
_ID_ENDINGS = _set("id ids uuid guid identifier")
_NUMBERINGS = _set("# no nr num number code name key hash")
_ROW_NAMES = _set(
    "index idx key serial rowid rownames rowname row record name fullname filename filepath path file "
    "unnamed indexlevel"  # what pandas calls an index that it has written to a file
)
_GROUP_NAMES = _set("group groups groupid")
_RECORDS = _set("order invoice ticket case claim policy loan transaction application serial record row sample")
_REFERENCES = _set("ref reference")
_CATEGORIES = _set(
    "type kind category class label target status state region country language gender sex race group level "
    "channel source currency color colour model brand genre department condition disposition method fold split"
)
_SAMPLING_WEIGHT = re.compile(
    r"(.*)(sample|sampling|samp|survey|svy|design|case|row|instance|example|importance|probability|prob|downsample|"
    r"propensity|class|stratum|strata)(weights?|wgt|wt)|pweight|ipt?w|ipt?wweights?"
)
_SAMPLING_RATE = re.compile(r"(.*)(sample|sampling|inclusion|selection|keep)(rate|prob|probability|frac|fraction)")
_WEIGHT_NAMES = _set("weight weights wt wgt")
_REPEATS_EXPECTED = 12  # independent draws that should repeat this often fail to once in 160,000 columns
_DATE_WORDS = _set("date datetime timestamp")
_CALENDAR_WORDS = _set("year month week quarter yearmonth yyyymm yyyymmdd")
_ORDERED_TIME_WORDS = _set("time day period ts")
_EVENT_WORDS = _set(
    "event order sale transaction purchase visit collection sample record report survey issue snapshot "
    "observation created logged calendar"
)
# These dates describe the subject, and do not say when its row was collected.
_OTHER_DATES = _set("birth birthdate birthday born dob death expiry expiration expires due built founded release")
_CODE = re.compile(r"[^@\s]+@[^@\s]+\.\w+|[0-9a-f-]{16,}|(?P<prefix>[a-z_./ -]*)[0-9]+([-_][0-9]+)*(\.\w{3,4})?", re.I)
_DATE = re.compile(r"((19|20)\d\d[-/]([01]\d|Q[1-4]|W\d\d)([-/][0-3]\d)?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d)([T ].*)?")


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    name: Any
    position: int
    table: Any
    rows: np.ndarray | None  # those that count, if not all
    sample: Any  # some of those rows, from all over the table and in its order
    is_dated: bool  # it has a type for dates

    @cached_property
    def words(self) -> list[str]:
        found = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#", self.name) if isinstance(self.name, str) else []
        return [word.lower() for word in found]

    @cached_property
    def cells(self) -> np.ndarray:
        return as_numbers(plain_column(self.sample, self.position))

    @cached_property
    def values(self) -> np.ndarray:
        """The sample's numbers or texts, without the missing ones."""
        cells = self.cells
        return cells[[isinstance(cell, str | int) for cell in cells]] if self.is_text else cells[np.isfinite(cells)]

    @property
    def is_text(self) -> bool:
        return self.cells.dtype.kind == "O"

    @cached_property
    def is_discrete(self) -> bool:
        return bool(len(self.values)) and (self.is_text or bool((self.values == np.round(self.values)).all()))

    @cached_property
    def counts(self) -> Counter[Any]:
        return Counter(self.values.tolist())

    @cached_property
    def hashes(self) -> np.ndarray:
        """One for each row that counts."""
        hashes = np.concatenate([column_hashes(part, self.position) for part in parts_of(self.table)])
        return hashes if self.rows is None else hashes[self.rows]

    @cached_property
    def _filled_and_distinct(self) -> tuple[int, int]:
        missing = np.equal(self.cells, np.array(None)) if self.is_text else np.isnan(self.cells)
        of_missing = column_hashes(self.sample, self.position)[missing][:1]
        if isinstance(self.table, SpilledRows) and self.rows is None:
            pieces = (column_hashes(frame, 0) for frame in self.table.frames([self.position]))
            return count_hashes(hashes[~np.isin(hashes, of_missing)] for hashes in pieces)
        present = self.hashes[~np.isin(self.hashes, of_missing)]
        return len(present), count_distinct(present)

    @property
    def filled(self) -> int:
        return self._filled_and_distinct[0]

    @property
    def distinct(self) -> int:
        return self._filled_and_distinct[1]

    @cached_property
    def _stem(self) -> list[str]:
        return self.words[:-1] if self.words[1:] and self.words[-1] in _ID_ENDINGS | _NUMBERINGS else self.words

    @cached_property
    def names_a_subject(self) -> bool:
        """Such as patient, subject# or customerid."""
        whole, stem = "".join(self.words), self._stem
        numbered = len(stem) < len(self.words) and stem[-1] in _SUBJECTS
        return numbered or whole in _SUBJECT_CODES or whole.removesuffix("id") in _SUBJECTS

    @cached_property
    def is_named_id(self) -> bool:
        """Whether its name says that its values only number something."""
        words = self.words
        if not words or (self._stem[-1] in _CATEGORIES):
            return False
        numbered_subject = self.names_a_subject and "".join(words) not in _SUBJECTS
        return numbered_subject or words[-1] in _ID_ENDINGS or words[0] == "id" or "".join(words) == "email"

    @cached_property
    def _holds_codes(self) -> bool:
        """E-mail addresses, hashes, or numbers after one prefix, such as P017."""
        if not self.is_text or len(self.counts) < _MANY_VALUES or self._holds_dates:
            return False
        found = [_CODE.fullmatch(str(cell)[:200]) for cell in list(self.counts)[:200]]
        return all(found) and len({match["prefix"] for match in found if match}) <= 2

    @cached_property
    def _holds_dates(self) -> bool:
        some = self.values[:: max(1, len(self.values) // 50)]
        return self.is_dated or (self.is_text and bool(len(some)) and all(_DATE.fullmatch(str(one)) for one in some))

    @property
    def _counts_rows(self) -> bool:
        """Whole numbers that were handed out one by one, in any order, even if many rows were removed since.

        Measurements that lay as close together would often be equal, just as people share birthdays.
        """
        if self.is_text or self.is_dated or len(self.counts) < max(2, 0.99 * len(self.values)):
            return False
        if np.ptp(self.values) < 1.05 * count_rows(self.table):
            return self.distinct >= 0.99 * max(self.filled, FEWEST_ROWS)
        # The sample's gaps are wider than the table's, by as much as it is shorter.
        gap = np.median(np.diff(np.unique(self.values))) * len(self.values) / self.filled
        expected = self.filled / (3 * max(gap, 1))
        return bool(expected >= _REPEATS_EXPECTED * (1 + 4 * (self.filled - self.distinct)))

    @property
    def _numbers_records(self) -> bool:
        """Such as invoice_no or ref."""
        numbered = len(self._stem) < len(self.words) and self._stem[-1] in _RECORDS
        return numbered or bool(_REFERENCES.intersection(self._stem[-1:]))

    @property
    def _runs_with_the_rows(self) -> bool:
        """Whole numbers that rise or fall at an even pace from row to row, as a count does once rows are taken out.

        A file may be sorted by an amount too, but amounts crowd around their middle or their low end.
        """
        if self.is_text or self.is_dated or self.is_time_of_collection or len(self.values) < FEWEST_ROWS:
            return False
        steps, line = np.diff(self.values), np.linspace(self.values[0], self.values[-1], len(self.values))
        steady = (steps > 0).all() or (steps < 0).all()
        return bool(steady and np.abs(self.values - line).max() < 0.1 * np.ptp(self.values))

    @cached_property
    def is_identifier(self) -> bool:
        """Whether its values name the rows, so that they can say nothing of a new row."""
        if not self.is_discrete or 2 * len(self.counts) <= len(self.values):
            return False
        short = not self.is_text or all(len(str(cell)) <= 64 for cell in self.counts)
        by_name = self.is_text and short and (self.names_a_subject and "".join(self.words) not in _TEXTS)
        if self.is_named_id or self._holds_codes:
            return 2 * self.distinct > self.filled
        names_rows = short and ("".join(self.words) in _ROW_NAMES or self._numbers_records)
        if by_name or names_rows or (self.names_a_subject and not self.is_text):
            return self.distinct >= 0.95 * self.filled
        return self._counts_rows or self._runs_with_the_rows

    @cached_property
    def has_repeated_subjects(self) -> bool:
        if "".join(self.words) in _GROUP_NAMES:  # a few groups are the arms of a trial, or bands of age
            return self.is_discrete and _MANY_VALUES <= self.distinct < 0.99 * self.filled
        if not (self.is_named_id or self.names_a_subject or self._holds_codes) or not self.is_discrete:
            return False
        if self.is_named_id:
            plausible = self.distinct >= (2 if self._stem[-1].removesuffix("id") in _SUBJECTS else 10)
        else:  # "household" or "student" may be a size or a yes or no, whose commonest value fills much of the column
            plausible = self.distinct >= 5 and max(self.counts.values()) <= 0.25 * len(self.values)
        return plausible and self.filled - self.distinct >= max(2, 0.01 * self.filled)

    @cached_property
    def is_sampling_weight(self) -> bool:
        whole = "".join(self.words)
        plainly = _SAMPLING_WEIGHT.fullmatch(whole)
        if not (plainly or whole in (*_WEIGHT_NAMES, "w") or self.is_sampling_rate) or self.is_text:
            return False
        if len(self.counts) < 2 or self.values.min() <= 0:
            return False
        # A bare "weight" is mostly a mass, and "w" a width. Rows that were kept at a few rates have few weights.
        return bool(plainly or self.is_sampling_rate or len(self.counts) <= (2 if whole == "w" else 5))

    @cached_property
    def is_sampling_rate(self) -> bool:
        """Whether it holds the probability with which each row was kept, which is 1 / its weight."""
        named = _SAMPLING_RATE.fullmatch("".join(self.words))
        return bool(named and not self.is_text and len(self.values) and self.values.max() <= 1)

    @cached_property
    def _period(self) -> str:
        """Its name, without words such as "order" or "visit"."""
        return "".join(word for word in self.words if word not in _EVENT_WORDS)

    @property
    def holds_years(self) -> bool:
        """Whether it is named as a year, or as the year of a date, and holds several."""
        named = self._period == "year" or ("year" in self.words and _DATE_WORDS.intersection(self.words))
        if not named or _OTHER_DATES.intersection(self.words) or self.is_text or len(self.counts) < 2:
            return False
        return bool(self.values.min() >= 1900 and self.values.max() < 2100)

    @cached_property
    def is_time_of_collection(self) -> bool:
        words = set(self.words)
        if words & _OTHER_DATES or not (self.is_dated or self.words) or len(self.counts) < 3:
            return False
        if self._holds_dates or "timestamp" in words or (words & _DATE_WORDS and not self.is_text):
            return True
        if (named := self._period) == "year":
            return self.holds_years
        if named in _CALENDAR_WORDS:
            return not self.is_text or named == "month"
        if named not in _ORDERED_TIME_WORDS or self.is_text:
            return False
        # A column called "time" is as often a duration, unless it holds Unix times or the file is in its order.
        steps = np.diff(self.values)
        up, down = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
        return bool(self.values.min() > 5e8 or (max(up, down) >= 5 and not min(up, down)))


def summaries(table: Any, rows: np.ndarray | None = None) -> list[ColumnSummary]:
    """One for each column of a frame or of a plain table of numbers. Images, texts and sparse matrices have none."""
    if table is None or count_rows(table) < FEWEST_ROWS:
        return []
    layout = Layout.of(table)
    if not layout.columns and (layout.container == "sparse" or len(layout.shape) != 1 or layout.width > _WIDEST_ARRAY):
        return []
    sample = take(table, spread_out(range(count_rows(table)) if rows is None else rows, _SAMPLE_ROWS))
    names = column_names(sample) if is_pandas(sample) or is_polars(sample) else list(range(layout.width))
    dated = [column.dtype.lower().startswith(("date", "period")) for column in layout.columns] or [False] * len(names)
    return [ColumnSummary(name, at, table, rows, sample, dated[at]) for at, name in enumerate(names)]


def clusters_rows(column: ColumnSummary, measured: list[ColumnSummary]) -> bool:
    """Whether the rows that share a value of this column are near twins in most columns of real numbers.

    That shows repeated subjects whatever the column is called. A size that merely goes with the other columns does not
    count, since its neighbouring values are near twins as well.
    """
    if not column.is_discrete or len(column.values) < len(column.cells):
        return False
    if not _MANY_VALUES <= len(column.counts) <= len(column.values) / 3:
        return False
    codes = np.unique(column.values.astype(str) if column.is_text else column.values, return_inverse=True)[1]
    sizes, alike = np.bincount(codes), 0
    for other in measured:
        ranks = np.unique(other.values, return_inverse=True)[1].astype(np.float64)
        means = np.bincount(codes, ranks) / sizes
        within = ((ranks - means[codes]) ** 2).sum() / (len(codes) - len(sizes))
        alike += within < 0.2 * min(ranks.var(), np.mean(np.diff(means) ** 2) / 2)
    return alike >= max(3, 0.75 * len(measured))


def measurements(columns: list[ColumnSummary]) -> list[ColumnSummary]:
    """Up to 20 columns of real numbers that have no missing value and hardly repeat."""
    real = (one for one in columns[:200] if not one.is_discrete and len(one.values) == len(one.cells))
    return [one for one in real if 2 * len(one.counts) > len(one.values)][:20]
