"""A Playwright page object for the "Your own" tab."""

from playwright.sync_api import expect


class SketchTabPage:
    """`view` is the view of the page's latest request for frame bundles."""

    def __init__(self, page, url):
        self.page, self.view = page, None
        page.route("**/player/slides", lambda route: route.abort())  # the first tab's prefetch
        page.route("**/own-slides", self._request_first_bundle_only)
        page.goto(url)
        self._select_tab()

    def _request_first_bundle_only(self, route):
        """Prefetching would only load the server. The page requests the rest again."""
        request = route.request.post_data_json
        self.view = request["view"]
        route.continue_(post_data=request | {"stops": request["stops"][:1]})

    def _select_tab(self):
        self.page.get_by_role("tab", name="Your own").click()
        self.wait_for_view()

    def wait_for_view(self):
        """Wait until the figure shows the current work, and return `view`."""
        expect(self.page.locator("#own-download")).to_be_enabled()
        self.page.wait_for_selector("#own .mark, [data-active-tool=draw], #own-flatten:disabled")
        return self.view

    def click_buttons(self, *names):
        for name in names:
            self.page.locator("#own form").get_by_role("button", name=name, exact=True).click()

    def get_commands(self):
        """The training commands. They contain a hash of the points and the reward."""
        self.wait_for_view()
        return self.page.locator("#own pre").text_content()

    def get_reward(self):
        """The bumps and choices of the download, which match the figure."""
        self.wait_for_view()
        with self.page.expect_download(), self.page.expect_request("**/own-bundle") as request:
            self.page.click("#own-download")
        return {name: request.value.post_data_json[name] for name in ("bumps", "choices")}

    def to_viewport(self, x_fraction, y_fraction):
        """Convert fractions of the canvas, from its lower left corner, to viewport pixels."""
        box = self.page.locator("#own-stage canvas").bounding_box()
        return box["x"] + x_fraction * box["width"], box["y"] + (1 - y_fraction) * box["height"]

    def locate_last_bump(self):
        box = self.page.locator("#own .bump").last.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def drag_mouse(self, start, *waypoints):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        for waypoint in waypoints:
            self.page.mouse.move(*waypoint, steps=3)
        self.page.mouse.up()

    def draw_stroke(self, *fractions):
        self.drag_mouse(*(self.to_viewport(x, y) for x, y in fractions))

    def draw_two_classes(self):
        self.click_buttons("Drawing")
        expect(self.page.locator("#own .sentence")).to_contain_text("Draw on the picture")
        self.draw_stroke((0.1, 0.5), (0.2, 0.6), (0.3, 0.5))
        self.click_buttons("The orange pen")
        self.draw_stroke((0.15, 0.4), (0.35, 0.4))

    def upload_table(self, name, content):
        self.click_buttons("Table")
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        self.page.set_input_files("#own-file", file)
        expect(self.page.locator("#own-notes, #own-problem").filter(has_text=name)).to_be_visible()

    def reload(self):
        self.page.reload()
        self._select_tab()

    def open_second_tab(self):
        return SketchTabPage(self.page.context.new_page(), self.page.url)
