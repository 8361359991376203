"""A cell's canvas, worked by mouse."""

from playwright.sync_api import expect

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
        self.cell = notebook.cell(index)
        self.root = self.cell.locator(".flow-live")
        self.board = self.root.locator(".flow-board")
        self.panel = self.root.locator(".flow-panel")
        self.status = self.root.locator(".flow-status")
        self.problem = self.root.locator(".flow-problem")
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
        """The value of an expression of ``board``, the newest canvas's."""
        return self.notebook.evaluate(f"(lambda board: {expression})({VIEWS}[-1].canvas.board)")

    def place(self, kind, name, port=None):
        """Where on the page a part of the picture is."""
        target = f"__import__('flownb.canvas.targets').canvas.targets.Target{kind, name, port}"
        x, y = self.read(f"board.view.to_surface(*board.scene.place_of({target}))")
        width, height = self.read("board.size")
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
