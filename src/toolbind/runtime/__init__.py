"""What code inside a run can reach, and the `Runnable` methods that models, tools and graphs share."""
