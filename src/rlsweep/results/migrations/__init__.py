"""Lifting a folder of format 1 or 2 to today's shape as it is read. Nothing else knows of them."""
