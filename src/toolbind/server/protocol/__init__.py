"""The run protocol, as `langgraph-sdk` and the `useStream` hook speak it."""
