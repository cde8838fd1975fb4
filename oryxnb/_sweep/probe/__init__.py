"""The probe of a judge's noise."""
