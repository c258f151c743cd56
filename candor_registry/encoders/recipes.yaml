# Settings that these repositories need and that their Hub config lacks. A candidate's own settings
# win. Changing an entry makes new versions; stored ones keep the settings that they were made with.
# docs/reference/recipes.md says which have been run against their real weights.

MahmoodLab/UNI:
  timm_args: {init_values: 1e-5, dynamic_img_size: true}

MahmoodLab/UNI2-h:
  timm_args:
    img_size: 224
    patch_size: 14
    depth: 24
    num_heads: 24
    embed_dim: 1536
    init_values: 1e-5
    mlp_ratio: 5.33334
    no_embed_class: true
    reg_tokens: 8
    dynamic_img_size: true
    mlp_layer: SwiGLUPacked
    act_layer: SiLU

paige-ai/Virchow:
  pooling: cls+mean
  timm_args: {mlp_layer: SwiGLUPacked, act_layer: SiLU}

paige-ai/Virchow2:
  pooling: cls+mean
  timm_args: {mlp_layer: SwiGLUPacked, act_layer: SiLU, reg_tokens: 4}

bioptimus/H-optimus-0:
  pooling: cls
  crop: 1
  mean: [0.707223, 0.578729, 0.703617]
  std: [0.211883, 0.230117, 0.177517]
  timm_args: {init_values: 1e-5, img_size: 224, dynamic_img_size: true}

bioptimus/H-optimus-1:
  pooling: cls
  crop: 1
  mean: [0.707223, 0.578729, 0.703617]
  std: [0.211883, 0.230117, 0.177517]
  timm_args: {init_values: 1e-5, img_size: 224, dynamic_img_size: true}

bioptimus/H0-mini:
  pooling: cls
  timm_args: {mlp_layer: SwiGLUPacked, act_layer: SiLU}

prov-gigapath/prov-gigapath:
  crop: 0.875

kaiko-ai/midnight:
  pooling: cls+mean
  image_size: 224
  mean: 0.5
  std: 0.5

owkin/phikon-v2: {}
