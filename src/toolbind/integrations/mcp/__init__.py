"""The Model Context Protocol: tools from servers, and our tools served to clients."""
