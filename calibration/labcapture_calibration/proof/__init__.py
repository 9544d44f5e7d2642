"""The proof model: what each shown image should look like to the camera, at low resolution."""
