"""What the commands report, as records, tables, figures and pages."""
