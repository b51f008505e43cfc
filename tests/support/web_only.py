from tests.support.service import Service


class WebOnly(Service):
    """The embedded web process alone: no worker, no model and no scheduler."""

    def start(self):
        self.environment["SYSVEC_DATA_DIR"] = str(self.folder / "data")
        self.run("migrate")
        self.spawn("web", "web", "--port", self.port)
        self.wait_for(lambda: self.get("/healthz").is_success, "the web process")
