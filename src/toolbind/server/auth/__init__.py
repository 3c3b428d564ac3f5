"""Who a request comes from, and what is theirs."""
