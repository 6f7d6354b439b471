"""The coordinator and the workers. They execute plans and know no scheme."""
