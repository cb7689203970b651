"""From sample messages to a mapping that reads them."""
