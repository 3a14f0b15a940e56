"""What leaves the app: the exploration's file, a report, figures, tables and traces."""
