"""What the import contracts in pyproject.toml leave out: imports for type checkers, and single files."""

from graphlib import TopologicalSorter

import grimp


def test_no_two_files_import_each_other_however_indirectly():
    graph = grimp.build_graph("airflow_tfrecord", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules
