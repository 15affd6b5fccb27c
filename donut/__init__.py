"""Making data: corpus readers, the teacher, the filters, and the run that joins them."""
