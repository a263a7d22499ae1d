"""Model scores: computing, importing, aggregating and charting them."""
