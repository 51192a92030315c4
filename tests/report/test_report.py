"""What the plots draw, and the report as a browser shows it."""

import base64
import dataclasses
import html
import io
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import dyads
from dyads._results.result import plots_of
from support.commands import run
from support.matrices import rng
from support.results import GAPPY, KINDS, X, Y, example, frame

HOSTILE = ["<blink>$x^</blink>", "</td><script>a()</script>", "$\\frac$ & 数据", "y" * 5000]
GROUPS = ["_hidden", "<img src=x>", "$5 to $9"] * 8
COMMANDS = {
    "svd": [],
    "low-rank": ["-k", 1],
    "pca": ["-k", 2, "--color", "group"],
    "regress": ["--target", HOSTILE[2]],
    "subset": ["--target", HOSTILE[2]],
    "complete": ["-k", 1, "--holdout", 0],
    "factors": ["-k", 1, "--forecast", 2, "--starts", 1],
}


def drawn(result, kind=None, **options):
    return dyads.plot(result, kind, Figure().subplots(), **options)


def points(ax):
    return np.vstack([collection.get_offsets() for collection in ax.collections])


def texts_of(svg):
    return {"".join(node.itertext()) for node in ElementTree.fromstring(svg).findall(".//{*}text")}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Each command's report on a table whose labels are markup."""
    folder = tmp_path_factory.mktemp("pages")
    frame(X, HOSTILE, group=GROUPS).write_csv(data := folder / "<b>.csv")
    for command, flags in COMMANDS.items():
        done = run(command, data, *flags, "--out", folder / command)
        assert done.exit_code == 0, done.stderr
    return {command: folder / command / "report.html" for command in COMMANDS}


def test_the_spectrum_marks_the_chosen_rank():
    values, mark = drawn(example("low_rank"), "spectrum").lines
    assert_allclose(values.get_ydata(), np.linalg.svdvals(X)[:3])
    assert mark.get_xdata() == [2, 2]
    variances = np.linalg.eigvalsh(np.cov(X.T))[::-1]
    shares = 100 * variances / variances.sum()
    assert_allclose(drawn(example("pca")).lines[0].get_ydata(), shares)
    rest = drawn(dyads.pca(X, 2, method="lanczos")).lines[-1]
    assert_allclose(rest.get_ydata(), shares[2:].mean())


def test_the_error_curves_are_those_of_the_best_approximations():
    U, s, Vt = np.linalg.svd(X, full_matrices=False)
    rests = [X - (U[:, :r] * s[:r]) @ Vt[:r] for r in range(5)]
    frobenius = np.linalg.norm(rests, axis=(1, 2)) / np.linalg.norm(X)
    for result, expected in [
        (example("svd"), frobenius),
        (example("low_rank"), frobenius[:3]),
        (dyads.svd(X, 3), [np.linalg.norm(rest, 2) / s[0] for rest in rests[:3]]),
    ]:
        assert_allclose(drawn(result, "error").lines[0].get_ydata(), expected, atol=1e-12)


def test_scores_are_coloured_by_the_label_column():
    fit = example("pca")
    ax = drawn(fit, "scores")
    assert [text.get_text() for text in ax.get_legend().texts] == ["north", "south", "west"]
    assert_array_equal(ax.collections[1].get_offsets(), fit.scores[1::3])
    turned = drawn(fit, "scores", color=False, components=(2, 1))
    assert_array_equal(points(turned), fit.scores[:, ::-1])
    assert len(drawn(fit, "biplot", color=Y.mean() < Y).collections) == 2


def test_a_biplot_points_its_arrows_along_the_loadings():
    fit = example("pca")
    tips = {note.get_text(): note.xy for note in drawn(fit, "biplot").texts}
    ratios = np.array([tips[name] for name in fit.column_names]) / fit.loadings
    assert_allclose(ratios, ratios[0, 0])


def test_residuals_the_path_and_the_gaps():
    fit, path = example("regression"), example("subset_path")
    assert_allclose(points(drawn(fit)), np.c_[Y - fit.residuals, fit.residuals])
    assert_array_equal(drawn(path).lines[0].get_xydata()[1:], np.c_[path.sizes, path.bic])
    assert_array_equal(drawn(example("completion")).images[0].get_array(), 100 * ~np.isnan(GAPPY))


def test_a_forecast_band_spans_its_interval_on_the_scale_of_the_past():
    fit = example("dynamic_factors")
    ax, ahead = drawn(fit, "forecast", series="c", steps=3), example("forecast")
    past, mean = ax.lines[0], ax.lines[1]
    to_units = np.poly1d(np.polyfit(past.get_ydata()[:2], X[:2, 2], 1))
    assert_allclose(to_units(mean.get_ydata()[1:]), ahead.mean[:, 2])
    assert mean.get_xdata()[-1] == np.datetime64("2022-03-01")
    band = to_units(ax.collections[0].get_paths()[0].vertices[:, 1])
    assert_allclose([band.min(), band.max()], [ahead.lower[:, 2].min(), ahead.upper[:, 2].max()])


def test_a_long_series_keeps_its_peaks():
    values = np.zeros((100_000, 2))
    values[[4321, 98_765], 0] = 1, -1
    long = dataclasses.replace(example("static_factors"), factors=values, row_names=None)
    x, y = drawn(long).lines[0].get_data()
    assert (len(x) < 1300, x[y.argmax()], x[y.argmin()]) == (True, 4321, 98_765)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "dyad"])
def test_every_picture_draws_something(kind):
    for name in (known := plots_of(example(kind))):
        assert drawn(example(kind), name).has_data()
    assert known


@pytest.mark.filterwarnings("ignore::dyads.DataWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda: dyads.svd(np.zeros((1, 1))),
        lambda: dyads.svd(X * 1e300j, full=True),
        lambda: dyads.low_rank(np.zeros((3, 2)), relative_error=0.5),
        lambda: dyads.pca(np.ones((3, 2)), 2),
        lambda: dyads.regress(X[:3], Y[:3]),
        lambda: dyads.best_subset(X, Y, 0),
    ],
)
def test_degenerate_results_draw_without_a_warning(make):
    for name in plots_of(result := make()):
        assert drawn(result, name).get_title("left")


def test_a_new_figure_is_made_when_no_axes_are_given():
    matplotlib.use("agg")
    from matplotlib import pyplot

    ax = dyads.plot(example("pca"))
    assert pyplot.gcf() is ax.figure
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "scree"}, "spectrum, scores, loadings, biplot"),
        ({"kind": "scores", "color": "sight"}, "Did you mean 'site'"),
        ({"kind": "scores", "color": [1, 2]}, "24 labels"),
        ({"kind": "scores", "components": (0, 1)}, "from 1 to 2"),
        ({"kind": "spectrum", "color": "site"}, "no option 'color'"),
    ],
)
def test_wrong_arguments_say_what_is_allowed(arguments, message):
    with pytest.raises(dyads.InputError, match=message):
        drawn(example("pca"), **arguments)


def test_labels_are_not_typeset():
    ax = drawn(dyads.pca(frame(group=GROUPS), 2), "scores")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.BytesIO(), format="svg")
    assert set(GROUPS) <= texts_of(svg.getvalue())


def test_a_sample_keeps_the_outlier_and_the_rare_group():
    scores = rng(0).normal(size=(200_000, 2))
    scores[77_777] = 40, 0
    groups = np.where(np.arange(len(scores)) == 123, "rare", "usual")
    ax = drawn(
        dataclasses.replace(example("pca"), scores=scores, row_names=None), "scores", color=groups
    )
    assert len(points(ax)) < 4000
    assert points(ax)[:, 0].max() == 40
    assert_array_equal(ax.collections[0].get_offsets(), scores[[123]])
    assert ax.get_title("right").endswith("of 200,000")


def test_the_page_stays_small_with_a_million_rows_and_thousands_of_columns(tmp_path):
    U, Vt = rng(0).normal(size=(1_000_000, 2)), rng(1).normal(size=(2, 5000))
    names = tuple(f"gene {j}" for j in range(5000))
    huge = dataclasses.replace(example("low_rank"), left=U, right=Vt, column_names=names)
    dyads.write_report(huge, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert len(page) < 400_000
    assert "the first 12 of 1,000,000 rows" in page
    assert "24 columns with the largest loadings, of 5,000" in page


def test_a_result_in_dask_is_reported_and_saved(tmp_path):
    rows = pytest.importorskip("dask.array").from_array(X, (10, 4))
    fit = dyads.pca(rows, 2)
    assert_allclose(points(drawn(fit, "scores")), example("pca").scores)
    dyads.write_report(dyads.regress(rows, Y), tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text("utf-8").count("<img") == 4
    dyads.save(fit, tmp_path / "m.npz")
    assert_allclose(dyads.load(tmp_path / "m.npz").scores, example("pca").scores)


def test_the_page_never_claims_more_than_the_certificate(tmp_path, no_plots):
    fit = example("pca")
    for status, words in ("converged", "not proven optimal"), ("unfinished", "provisional"):
        certificate = dataclasses.replace(fit.certificate, status=status, claim="Only so much.")
        dyads.write_report(dataclasses.replace(fit, certificate=certificate), tmp_path / "r.html")
        page = (tmp_path / "r.html").read_text("utf-8")
        assert (words in page, "Only so much." in page, "Proven" in page) == (True, True, False)


def test_a_plot_that_cannot_be_drawn_costs_only_itself(tmp_path):
    dyads.write_report(dyads.svd([[1.7e308]]), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert ("spectrum plot could not be drawn" in page, "<img" in page) == (True, True)


def test_a_wrong_colour_writes_nothing(tmp_path):
    for kind, message in ("regression", "no label column 'a'"), ("subset", "no plot of rows"):
        with pytest.raises(dyads.InputError, match=message):
            dyads.write_report(example(kind), tmp_path / "r.html", color="a")
    assert not list(tmp_path.iterdir())


def test_the_page_is_in_order_and_needs_no_other_file(pages):
    page = pages["pca"].read_text("utf-8")
    parts = "<h1>PCA of 24 rows", "Proven optimal", "<h2>Notes", "<h2>Plots", "<h2>Tables"
    assert sorted(parts, key=page.index) == list(parts)
    assert not re.search(r"<script|<link|<blink|href=|url\(|src=\"(?!data:)", page)
    images = re.findall(r"base64,([^\"]+)", page)
    assert HOSTILE[0] in set().union(*(texts_of(base64.b64decode(image)) for image in images))


INSPECTOR = """
<pre></pre><script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({ contentDocument: page, name }) => ({
    name,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: [...page.images].map(image => image.naturalWidth && image.clientWidth),
    foreign: page.querySelectorAll("script, blink, img:not([src^='data:'])").length,
    text: page.body.innerText,
  })));
</script>
"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_every_page_in_a_browser_on_a_desk_and_on_a_phone(pages, tmp_path):
    frames = "".join(
        f'<iframe name="{command}" width="{width}" src="{page.as_uri()}"></iframe>'
        for command, page in pages.items()
        for width in (1200, 380)
    )
    (tmp_path / "frames.html").write_text(f"<!DOCTYPE html>{frames}{INSPECTOR}")
    flags = "--headless --no-sandbox --disable-gpu --allow-file-access-from-files --dump-dom"
    offline = "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
    command = ["chromium", *flags.split(), *offline, f"--user-data-dir={tmp_path / 'profile'}"]
    done = subprocess.run(
        [*command, (tmp_path / "frames.html").as_uri()],
        capture_output=True,
        timeout=200,
        check=True,
    )
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", done.stdout.decode())[1]))
    assert len(seen) == 2 * len(pages)
    for page in seen:
        assert (page["overflow"], page["foreign"]) == (0, 0), page["name"]
        assert min(page["images"]) > 300, page["name"]
        assert ("<b>.csv" in page["text"], "could not be drawn" in page["text"]) == (True, False)
        assert HOSTILE[0] in page["text"] or page["name"] == "subset"
