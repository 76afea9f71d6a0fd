"""A dataset with a few small versions."""

from airflow_tfrecord import latest_version


class Shop:
    def __init__(self, project, root):
        self._project, self.root, self.folder = project, root, root / "shop"

    def build(self, version, value=None, **settings):
        source = self._project.csv(f"x\n{value or f'v{version}'}\n")
        return self._project.build(source, version=version, data_dir=self.root.url, **settings)

    def add(self, version, **settings):
        """Put a version there, where it does not matter how it got there."""
        source = self._project.csv(f"x\nv{version}\n")
        return self.root.at(self._project.upload(self.root, source, version=version, **settings).path)

    def published(self, count):
        return [self.add(f"{major}.0.0") for major in range(1, count + 1)]

    def latest(self, alias=None):
        return latest_version(name="shop", data_dir=self.root.url, alias=alias)
