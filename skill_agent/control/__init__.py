"""Controllers: state in, joint command out."""
