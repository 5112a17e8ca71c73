import pytest

from gputex.filters import checked_spacing, parse_filters


def texts(text, ndim=2):
    return list(map(str, parse_filters(text, ndim)))


def test_each_choice_of_values_is_a_response():
    assert texts("none, LoG:sigma=1+2.50+3mm") == [
        "none",
        "log:sigma=1",
        "log:sigma=2.5",
        "log:sigma=3mm",
    ]
    assert texts(["wavelet:name=haar"]) == [
        f"wavelet:name=haar:band={band}" for band in ("LL", "LH", "HL", "HH")
    ]
    assert texts("gabor:wavelength=4:angle=135:angles=2:average=false") == [
        "gabor:wavelength=4:angle=135",
        "gabor:wavelength=4:angle=45",
    ]
    assert len(texts("none,log:sigma=1+2+3+4+5,wavelet:name=coif1", 3)) == 14
    assert len(texts("gabor:sigma=1+2:wavelength=4+8:angles=8")) == 4
    assert [len(texts(text)) for text in ("laws", "laws:invariant=true")] == [25, 15]


def test_a_banks_text_gives_it_back_and_its_prefixes_differ():
    bank = parse_filters(
        "none,mean:size=3,laws:energy=0+7,gabor:wavelength=4px:angles=7:average=false,"
        "wavelet:name=bior2.2:level=1+2:invariant=true",
        3,
    )
    assert parse_filters(str(bank), 3) == bank
    assert len({each.prefix for each in bank}) == len(bank)
    assert (bank[0].prefix, bank[-1].prefix) == ("", "wavelet_bior2.2_HHH_level2_invariant_")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gabour", r"unknown filter 'gabour' \(did you mean gabor\?\); choose from none, mean"),
        ("original", "did you mean none"),
        ("", "unknown filter ''"),
        ("log", "needs a sigma, as in log:sigma="),
        ("log:size=3", "log has no option 'size'; it takes sigma"),
        ("log:sigma=0", "sigma must be a length above 0"),
        ("log:sigma=2cm", "such as 2, 2mm or 2px, not '2cm'"),
        ("log:sigma=1:sigma=2", r"give sigma once, and join its values with \+"),
        ("log:sigma=1+1.0", "log:sigma=1 is given twice"),
        ("mean:size=4", "an odd number"),
        ("laws:kernel=L5E5E5", "a kernel in 2-D has 2 parts, as in L5E5"),
        ("laws:kernel=L5X5", "one of L3, E3"),
        ("wavelet:name=morl", "a discrete wavelet"),
        ("wavelet:name=haar:band=LLH", "a band in 2-D has 2 letters, as in LH"),
        ("gabor:sigma=2mm:wavelength=4px", "the same unit"),
        (f"laws:energy={'+'.join(map(str, range(200)))}", "over 4,096 responses"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(ValueError, match=message):
        parse_filters(text, 2)


@pytest.mark.parametrize(
    ("text", "least"),
    [
        ("mean:size=9", 9),
        ("log:sigma=4", 16),
        ("gabor:sigma=4:wavelength=8:gamma=0.5", 32),
        ("laws:kernel=L5E5:energy=7", 19),
        ("wavelet:name=db3:band=HH:level=2", 19),
    ],
)
def test_a_filter_wider_than_the_image_is_refused(text, least):
    parse_filters(text, 2).check((least, 100), None)
    with pytest.raises(ValueError, match=f"{least}×{least} pixels, and so is wider than the im"):
        parse_filters(text, 2).check((least - 1, 100), None)


@pytest.mark.parametrize("text", ["log:sigma=2mm", "gabor:wavelength=2mm"])
def test_millimetres_need_a_spacing(text):
    with pytest.raises(ValueError, match="a length of 2mm needs the size of a voxel"):
        parse_filters(text, 3).check((50, 50, 50), None)


def test_spacing_is_one_number_or_one_for_each_axis():
    assert checked_spacing(2, 3) == (2, 2, 2)
    assert checked_spacing([3, 1], 2) == (3, 1)
    for wrong in ((1, 1), 0, (1, 1, float("nan")), "wide"):
        with pytest.raises(ValueError, match=r"as one number or as \(z, y, x\)"):
            checked_spacing(wrong, 3)
