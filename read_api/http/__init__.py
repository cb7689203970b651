"""The REST API: parameters, paging and answers."""
