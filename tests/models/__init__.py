"""Builds speech models of many shapes with Kaldi's and OpenFst's own tools."""
