"""Page objects for reports in Chromium."""

from xml.etree import ElementTree

import pandas as pd

PHONE_WIDTH = 390


class ReportViewer:
    """Shows reports in an iframe, as QIIME 2 View does.

    All reports use one tab and one URL, so that Chromium reuses its renderer process and its compiled plotly.
    """

    def __init__(self, tab, directory, base_url):
        self.tab = tab
        self.directory = directory
        self.base_url = base_url
        self.errors = []
        self.exported_trace_types = set()
        html = '<link rel="icon" href="data:,"><iframe src="report/index.html" width=1250 height=860>'
        (directory / "index.html").write_text(html)
        tab.route(lambda url: not url.startswith(base_url), self._block_request)
        tab.on("console", self._record_console_error)
        tab.on("pageerror", lambda error: self.errors.append(str(error)))
        tab.on("dialog", self._dismiss_dialog)

    def open_report(self, visualization):
        report_directory = self.directory / str(visualization.uuid)
        visualization.export_data(report_directory)
        link = self.directory / "report"
        link.unlink(missing_ok=True)
        link.symlink_to(report_directory)
        self.tab.goto(self.base_url)
        return ReportPage(self.tab, report_directory, self.exported_trace_types)

    def _block_request(self, route):
        self.errors.append(route.request.url)
        route.abort()

    def _record_console_error(self, message):
        if message.type == "error":
            self.errors.append(message.text)

    def _dismiss_dialog(self, dialog):
        self.errors.append(dialog.message)
        dialog.dismiss()


class ReportPage:
    """A report in the iframe of a browser tab. Panels are identified by their titles."""

    def __init__(self, tab, directory, exported_trace_types):
        self.tab = tab
        self.frame = tab.frames[1]
        self.directory = directory
        self.exported_trace_types = exported_trace_types
        self.frame.wait_for_selector("body[data-ready]")
        self.headline = self.frame.inner_text("body").splitlines()[0]
        self.header_text = self.frame.inner_text("header")

    @property
    def script_bytes(self):
        return sum(path.stat().st_size for path in self.directory.glob("*.js"))

    def get_panel(self, title):
        return self.frame.locator("figure").filter(has=self.frame.get_by_role("heading", name=title, exact=True))

    def get_traces(self, title):
        return self.get_panel(title).locator(".js-plotly-plot").evaluate("plot => plot.data")

    def get_tick_labels(self, title, axis="y"):
        return self.get_panel(title).locator(f".{axis}tick text").all_text_contents()

    def get_visible_rows(self, title):
        panel = self.get_panel(title)
        rows = panel.locator("tbody tr").evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.title))")
        return pd.DataFrame(rows, columns=panel.locator("th").all_text_contents())

    def select_option(self, title, menu, option):
        self.get_panel(title).locator(f'select[name="{menu}"]').select_option(label=option)

    def download_table(self, title):
        return pd.read_csv(self._download(self.get_panel(title), "TSV"), sep="\t", dtype=str, na_filter=False)

    def read_figure_texts(self, stem):
        """Return the style of each text in a figure's SVG file, after checking that both files are 180 by 135 mm."""
        svg = ElementTree.parse(self.directory / "figures" / f"{stem}.svg").getroot()
        assert (svg.get("width")[:5], svg.get("height")[:5]) == ("510.2", "382.6")
        assert b"/MediaBox [ 0 0 510.2" in (self.directory / "figures" / f"{stem}.pdf").read_bytes()
        return {text.text: text.get("style") for text in svg.iterfind(".//{*}text")}

    def check_all_controls(self):
        self._check_keyboard_navigation()
        self._check_figure_links()
        self._toggle_menus()
        for panel in self.frame.locator("figure").all():
            self._check_panel(panel)
        assert not self.frame.locator("img, main script, main b").count()
        self._check_phone_layout()

    def _download(self, panel, file_format):
        self.tab.wait_for_timeout(110)  # Chromium drops downloads beyond ten a second
        with self.tab.expect_download() as download:
            panel.get_by_role("button", name=file_format, exact=True).dispatch_event("click")
        return download.value.path()

    def _check_keyboard_navigation(self):
        """Assert that the Tab key reaches every visible control."""
        self.frame.evaluate(
            "() => { window.focused = new Set(); addEventListener('focusin', event => focused.add(event.target)); }"
        )
        controls = self.frame.locator("main :is(button:enabled, select, input, th):visible")
        controls.first.focus()
        for _ in range(controls.count() + self.frame.locator("tr.selectable, .scroller").count()):
            self.tab.keyboard.press("Tab")
        assert controls.evaluate_all("controls => controls.slice(1).every(control => focused.has(control))")

    def _check_figure_links(self):
        links = [link.get_attribute("href") for link in self.frame.locator("footer a[href$='.svg']").all()]
        assert links
        for link in links:
            assert self.read_figure_texts(link.removeprefix("figures/").removesuffix(".svg"))

    def _toggle_menus(self):
        """Change and restore one menu of each name, which updates every panel that has such a menu."""
        names = self.frame.locator("select:visible").evaluate_all("menus => menus.map(menu => menu.name)")
        for name in dict.fromkeys(names):
            for index in (1, 0):
                self.frame.locator(f'select[name="{name}"]:visible').first.select_option(index=index)

    def _check_panel(self, panel):
        assert len(panel.locator("figcaption").inner_text()) > 15
        if panel.locator(".empty:visible").count():
            return
        if panel.locator(".cartesianlayer .xtick").count():
            assert panel.locator(".xtitle").text_content()
            assert panel.locator(".ytitle").text_content()
        if panel.locator(".js-plotly-plot").count():
            self._check_image_downloads(panel)
        else:
            panel.locator("th").last.click()
        cells = self._download(panel, "TSV").read_text().replace("\n", "\t").split("\t")
        assert len(cells) > 2
        assert not any(cell.startswith("=") for cell in cells)

    def _check_image_downloads(self, panel):
        """Export each kind of trace once in a test session, because plotly renders the chart again for each file."""
        trace_type = panel.locator(".js-plotly-plot").evaluate("plot => `${plot.data[0].type} ${plot.data[0].mode}`")
        if trace_type not in self.exported_trace_types:
            assert ElementTree.parse(self._download(panel, "SVG")).getroot().tag.endswith("}svg")
            assert self._download(panel, "PNG").read_bytes().startswith(b"\x89PNG")
            self.exported_trace_types.add(trace_type)

    def _check_phone_layout(self):
        self.tab.locator("iframe").evaluate("(frame, width) => frame.width = width", PHONE_WIDTH)
        self.frame.wait_for_function(
            "width => [...document.querySelectorAll('.js-plotly-plot:not([hidden]) .main-svg')]"
            ".every(chart => chart.clientWidth < width)",
            arg=PHONE_WIDTH,
        )
        assert self.frame.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH
        plot_areas = self.frame.locator(".nsewdrag:visible")
        assert all(width > 130 for width in plot_areas.evaluate_all("areas => areas.map(area => area.getBBox().width)"))
        for legend in self.frame.locator("g.legend .bg").all():
            legend_box = legend.bounding_box()
            view_box = legend.locator("xpath=ancestor::div[@class='view']").bounding_box()
            assert legend_box["height"] > 15
            assert legend_box["y"] + legend_box["height"] <= view_box["y"] + view_box["height"] + 1
