"""Test a federation against free riders, inference about a site's data, and poisoning."""
