"""GHOST-CAT: a moving LV mesh from 3D echocardiography. `template` and `measures` import no PyTorch."""
