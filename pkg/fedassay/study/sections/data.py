"""The `data` section."""

from typing import Annotated

from pydantic import Field

from fedassay.study.keys import PLUGIN, Count, Natural, Options, Section, Text, When, one_of

BUNDLED = ("digits", "breast_cancer")
MEDMNIST = (
    *("pathmnist", "dermamnist", "octmnist", "pneumoniamnist", "retinamnist", "breastmnist"),
    *("bloodmnist", "tissuemnist", "organamnist", "organcmnist", "organsmnist"),
)
WITHOUT_SITES = (*BUNDLED, "mnist", "fashion_mnist", "cifar10", *MEDMNIST, "ham10000")
PUBLIC = (*WITHOUT_SITES, "fed_heart_disease", "fed_isic2019", "flamby")
OWN = ("table", "npz", "folder", PLUGIN)

_TABLE = When("source", "table")
_HAS_PATH = When("source", "table", "npz", "folder", "flamby", required=True)
_DRAWS_SPLIT = When("source", *BUNDLED, "ham10000", *OWN)
_RESIZES = When("source", "ham10000", "fed_isic2019", "flamby", "folder")


class Data(Section):
    """The records. This is the only section that a study needs."""

    source: Annotated[str, one_of(*PUBLIC, *OWN)]
    """A published data set, or the kind of your own."""
    path: Annotated[Text | None, _HAS_PATH] = None
    """The file or folder."""
    label: Annotated[Text | None, When("source", "table", required=True)] = None
    """The column to predict."""
    site: Annotated[Text | None, _TABLE] = None
    """The column that names each row's site. Each site becomes a client."""
    patient: Annotated[Text | None, _TABLE] = None
    """The column that names each row's patient. No patient crosses the split."""
    split: Annotated[Text | None, _TABLE] = None
    """The column that says train, validation or test. Without it a split is drawn."""
    sheet: Annotated[Text | None, _TABLE] = None
    """The worksheet, where a workbook has several with these columns."""
    ignore: Annotated[list[Text], _TABLE] = []
    """Columns to leave out."""
    categories: Annotated[list[Text], _TABLE] = []
    """Columns to read as categories, though they hold numbers."""
    missing: Annotated[list[Text], _TABLE] = []
    """Further texts that mean a missing value."""
    decimal: Annotated[str | None, one_of(".", ","), _TABLE] = None
    """The decimal mark, where the file leaves it ambiguous."""
    encoding: Annotated[Text, _TABLE] = "utf-8"
    """The encoding of a text file."""
    dataset: Annotated[
        str | None,
        one_of("fed_heart_disease", "fed_isic2019"),
        When("source", "flamby", required=True),
    ] = None
    """Which of FLamby's classes to load."""
    options: Annotated[Options, When("source", PLUGIN)] = {}
    """Keyword arguments for your function. Editing a file that one names reruns the study."""
    test_fraction: Annotated[float, Field(gt=0, lt=1), _DRAWS_SPLIT] = 0.2
    """The share of patients held out, where the data bring no split."""
    split_by: Annotated[str, one_of("lesion", "image"), When("source", "ham10000")] = "lesion"
    """`image` reproduces published splits, in which a lesion can be on both sides."""
    normalise: Annotated[str, one_of("site", "pooled"), When("source", "fed_heart_disease")] = (
        "site"
    )
    """Whose training statistics scale the features."""
    subset: Annotated[
        str,
        one_of("complete", "available"),
        When("source", "cifar10", *MEDMNIST, "ham10000", "fed_isic2019"),
    ] = "complete"
    """`available` accepts the part of a data set that is at hand. Figures then say so."""
    image_size: Annotated[int | None, Field(ge=8, le=1024), _RESIZES] = None
    """The side to which images are resized: by default 224, or 64 for a folder."""
    augment: list[Annotated[str, one_of("crop", "hflip", "vflip", "rotate", "jitter")]] = []
    """Random changes to training images."""
    merge_classes: dict[Text, list[Text]] | None = None
    """New classes, each with the list of old ones that it joins."""
    train_samples: Count | None = None
    """Keep a stratified sample of this many training records."""
    test_samples: Count | None = None
    """Keep a stratified sample of this many test records."""
    seed: Natural = 0
    """Seeds the split and the samples, which all runs share."""
    independent: Annotated[bool, When("source", *OWN)] = False
    """Each patient or row draws its own client and place in line, and sizes count patients. It is
    on in every run of a study that has privacy, so that all arms are dealt alike."""

    @property
    def is_public(self) -> bool:
        return self.source in PUBLIC
