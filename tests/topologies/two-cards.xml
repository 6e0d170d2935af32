<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x00000003" complete_cpuset="0x00000003" nodeset="0x00000003" complete_nodeset="0x00000003" allowed_cpuset="0x00000003" allowed_nodeset="0x00000003" gp_index="1">
    <object type="Package" os_index="0" cpuset="0x00000001" complete_cpuset="0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001" gp_index="2">
      <object type="NUMANode" os_index="0" cpuset="0x00000001" complete_cpuset="0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001" gp_index="3"/>
      <object type="Core" os_index="0" cpuset="0x00000001" complete_cpuset="0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001" gp_index="4">
        <object type="PU" os_index="0" cpuset="0x00000001" complete_cpuset="0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001" gp_index="5"/>
      </object>
      <object type="PCIDev" gp_index="6" pci_busid="0000:01:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" pci_link_speed="0.000000">
        <object type="OSDev" gp_index="7" name="mlx5_0" osdev_type="3">
          <info name="NodeGUID" value="0000:0000:0000:0001"/>
          <info name="SysImageGUID" value="0000:0000:0000:0001"/>
        </object>
      </object>
    </object>
    <object type="Package" os_index="1" cpuset="0x00000002" complete_cpuset="0x00000002" nodeset="0x00000002" complete_nodeset="0x00000002" gp_index="8">
      <object type="NUMANode" os_index="1" cpuset="0x00000002" complete_cpuset="0x00000002" nodeset="0x00000002" complete_nodeset="0x00000002" gp_index="9"/>
      <object type="Core" os_index="1" cpuset="0x00000002" complete_cpuset="0x00000002" nodeset="0x00000002" complete_nodeset="0x00000002" gp_index="10">
        <object type="PU" os_index="1" cpuset="0x00000002" complete_cpuset="0x00000002" nodeset="0x00000002" complete_nodeset="0x00000002" gp_index="11"/>
      </object>
      <object type="PCIDev" gp_index="12" pci_busid="0000:81:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" pci_link_speed="0.000000">
        <object type="OSDev" gp_index="13" name="mlx5_1" osdev_type="3">
          <info name="NodeGUID" value="0000:0000:0000:0002"/>
          <info name="SysImageGUID" value="0000:0000:0000:0002"/>
        </object>
      </object>
    </object>
  </object>
</topology>
