from tests.examples import graph_of


def example_of(entry):
    example = graph_of([entry.example])
    op, _, port = entry.fetched.partition(":")
    example.outputs += [f"{node.name}:{port or 0}" for node in example.graph.node if node.op == op]
    return example
