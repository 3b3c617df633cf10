"""What people look at: flights, the panel, recordings, charts and pages."""
