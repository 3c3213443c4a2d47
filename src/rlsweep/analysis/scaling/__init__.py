"""What more workers bought and cost, and why."""
