"""A graph as Mermaid, SVG or PNG."""
