"""The works that the methods may cite, by their form in the text."""

REFERENCES = {
    "Adelson & Bergen 1985": "Adelson EH, Bergen JR (1985). Spatiotemporal energy models for the perception "
    "of motion. Journal of the Optical Society of America A 2:284-299. doi:10.1364/JOSAA.2.000284",
    "Besag & Clifford 1991": "Besag J, Clifford P (1991). Sequential Monte Carlo p-values. Biometrika "
    "78:301-304. doi:10.1093/biomet/78.2.301",
    "Cameron et al. 2011": "Cameron AC, Gelbach JB, Miller DL (2011). Robust inference with multiway "
    "clustering. Journal of Business & Economic Statistics 29:238-249. doi:10.1198/jbes.2010.07136",
    "Carreira & Zisserman 2017": "Carreira J, Zisserman A (2017). Quo vadis, action recognition? A new model "
    "and the Kinetics dataset. IEEE Conference on Computer Vision and Pattern Recognition.",
    "Feichtenhofer 2020": "Feichtenhofer C (2020). X3D: Expanding architectures for efficient video "
    "recognition. IEEE Conference on Computer Vision and Pattern Recognition, 203-213.",
    "Görgen et al. 2018": "Görgen K, Hebart MN, Allefeld C, Haynes JD (2018). The same analysis approach: "
    "Practical protection against the pitfalls of novel neuroimaging analysis methods. NeuroImage 180:19-30. "
    "doi:10.1016/j.neuroimage.2017.12.083",
    "Haufe et al. 2014": "Haufe S, Meinecke F, Görgen K, et al. (2014). On the interpretation of weight vectors "
    "of linear models in multivariate neuroimaging. NeuroImage 87:96-110. doi:10.1016/j.neuroimage.2013.10.067",
    "Holm 1979": "Holm S (1979). A simple sequentially rejective multiple test procedure. Scandinavian "
    "Journal of Statistics 6:65-70.",
    "Kriegeskorte et al. 2006": "Kriegeskorte N, Goebel R, Bandettini P (2006). Information-based functional "
    "brain mapping. PNAS 103:3863-3868. doi:10.1073/pnas.0600244103",
    "Lancaster et al. 2000": "Lancaster JL, Woldorff MG, Parsons LM, et al. (2000). Automated Talairach atlas "
    "labels for functional brain mapping. Human Brain Mapping 10:120-131.",
    "Mumford et al. 2012": "Mumford JA, Turner BO, Ashby FG, Poldrack RA (2012). Deconvolving BOLD activation "
    "in event-related designs for multivoxel pattern classification analyses. NeuroImage 59:2636-2643. "
    "doi:10.1016/j.neuroimage.2011.08.076",
    "Ni et al. 2022": "Ni B, Peng H, Chen M, et al. (2022). Expanding language-image pretrained models for "
    "general video recognition. European Conference on Computer Vision, 1-18. arXiv:2208.02816",
    "Phipson & Smyth 2010": "Phipson B, Smyth GK (2010). Permutation p-values should never be zero: "
    "calculating exact p-values when permutations are randomly drawn. Statistical Applications in Genetics "
    "and Molecular Biology 9(1).",
    "Rüger 1978": "Rüger B (1978). Das maximale Signifikanzniveau des Tests “Lehne H0 ab, wenn k unter n "
    "gegebenen Tests zur Ablehnung führen”. Metrika 25:171-178. doi:10.1007/BF02204362",
    "Tarhan & Konkle 2019": "Tarhan L, Konkle T (2019). Reliability-based voxel selection. NeuroImage "
    "207:116350. doi:10.1016/j.neuroimage.2019.116350",
    "Tran et al. 2015": "Tran D, Bourdev L, Fergus R, Torresani L, Paluri M (2015). Learning spatiotemporal "
    "features with 3D convolutional networks. IEEE International Conference on Computer Vision.",
    "Wang et al. 2018": "Wang X, Girshick R, Gupta A, He K (2018). Non-local neural networks. IEEE Conference "
    "on Computer Vision and Pattern Recognition, 7794-7803.",
    "Westfall & Young 1993": "Westfall PH, Young SS (1993). Resampling-Based Multiple Testing: Examples and "
    "Methods for p-Value Adjustment. Wiley.",
    "Wilson 1927": "Wilson EB (1927). Probable inference, the law of succession, and statistical inference. "
    "Journal of the American Statistical Association 22:209-212.",
    "Zhang et al. 2018": "Zhang H, Cisse M, Dauphin YN, Lopez-Paz D (2018). mixup: Beyond empirical risk "
    "minimization. arXiv:1710.09412",
    "Zhang et al. 2025": "Zhang Y, Tian M, Liu B (2025). An action decoding framework combined with deep "
    "neural network for predicting the semantics of human actions in videos from evoked brain activities. "
    "Frontiers in Neuroinformatics. doi:10.3389/fninf.2025.1526259",
}


def cited_in(text: str) -> list[str]:
    """Return the works that some text cites."""
    return [reference for short, reference in REFERENCES.items() if short in text]
