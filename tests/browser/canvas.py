"""A cell's canvas, worked by mouse."""

from playwright.sync_api import expect

from tests.browser.lab import eventually

VIEWS = "get_ipython().magics_manager.registry['FlowMagics'].workspace.views"

# Notes every text that is drawn on any canvas, which the page has no other way to read.
SPY = """() => {
    window.drawn = [];
    const draw = CanvasRenderingContext2D.prototype.fillText;
    CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
        window.drawn.push(text);
        return draw.call(this, text, ...rest);
    };
}"""


class Canvas:
    def __init__(self, notebook, index):
        self.notebook, self.page = notebook, notebook.page
        self.index, self.cell = index, notebook.cell(index)
        self._learnt = {}
        self.root = self.cell.locator(".flow-live")
        self.board = self.root.locator(".flow-board")
        self.panel = self.root.locator(".flow-panel")
        self.status = self.root.locator(".flow-status")
        self.problem = self.root.locator(".flow-problem")
        self.notice = self.root.locator(".flow-notice")
        self.latest = self.root.locator(".flow-latest")
        self.search = self.panel.locator(".flow-search input")
        self.still = self.cell.locator(".jp-RenderedImage img")

    def button(self, action):
        return self.root.locator(f"button.flow-{action}")

    def press(self, action):
        self.button(action).click()

    def tab(self, label):
        self.panel.get_by_role("button", name=label, exact=True).click()
        expect(self.panel.locator(".flow-chosen")).to_have_text(label)

    def field(self, name):
        return self.panel.get_by_label(name, exact=True)

    def read(self, expression):
        """The value of an expression of ``board`` and ``view``."""
        cell_id = self.notebook.id_of(self.index)
        view = f"[each for each in {VIEWS} if each.cell_id == {cell_id!r}][-1]"
        return self.notebook.evaluate(
            f"(lambda view: (lambda board: {expression})(view.canvas.board))({view})"
        )

    def wait_until_its_own(self):
        """A copy of a cell first shows the original's widget."""
        cell_id = self.notebook.id_of(self.index)
        own = f"[each.canvas.widget.model_id for each in {VIEWS} if each.cell_id == {cell_id!r}]"
        [widget] = eventually(lambda: self.notebook.evaluate(own))
        outputs = f"{self.notebook.PANEL}.content.widgets[{self.index}].model.outputs.toJSON()"
        self.page.wait_for_function(f"JSON.stringify({outputs}).includes('{widget}')")

    def learn(self, *targets):
        """Note where they are, as a busy kernel cannot be asked."""
        self._learnt = {target: self._locate(*target) for target in targets}

    def _locate(self, kind, name, port=None):
        target = f"__import__('flownb.canvas.targets').canvas.targets.Target{kind, name, port}"
        return self.read(f"[*board.view.to_surface(*board.scene.place_of({target})), *board.size]")

    def place(self, *target):
        """Where on the page a part of the picture is."""
        x, y, width, height = self._learnt.get(target) or self._locate(*target)
        self.board.scroll_into_view_if_needed()
        expect(self.board.locator("canvas")).to_have_attribute("height", str(2 * height))
        box = self.board.bounding_box()
        scale = box["width"] / width
        return box["x"] + x * scale, box["y"] + y * scale

    def click(self, *target):
        self.page.mouse.click(*self.place(*target))

    def open(self, kind, name):
        self.click(kind, name)
        expect(self.panel.locator(".flow-title")).to_have_text(name.replace("->", "→"))

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=4)
        self.page.mouse.up()

    def add(self, code, place=None):
        """Pick the entry that starts with *code* from the palette, which is open."""
        self.panel.locator(".flow-entries option", has_text=code).first.click()
        if place:
            self.panel.locator(".widget-dropdown select").select_option(value=place)
        self.press("confirm")
        expect(self.panel.locator(".flow-form")).to_be_visible()
