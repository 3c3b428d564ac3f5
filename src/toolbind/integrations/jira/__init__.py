"""Creates Jira issues, each at most once."""
