"""No modules import each other in a circle, even inside functions or only for their types."""

import graphlib

import grimp


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("actdecode", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "actdecode.video.clips" in imports["actdecode.video.backbone"]
    graphlib.TopologicalSorter(imports).prepare()  # its error names the circle
