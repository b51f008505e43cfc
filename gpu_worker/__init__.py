"""Everything that runs beside a model. Plain Python and torch; never Django."""
