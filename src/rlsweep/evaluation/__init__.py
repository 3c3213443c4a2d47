"""Policy files and scoring episodes."""
