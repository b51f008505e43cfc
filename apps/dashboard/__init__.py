"""Server-rendered pages for customers, and the operators' admin."""
